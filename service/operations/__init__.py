"""Running unattended: supervision, alerts, logs, backups, secrets and checks."""
