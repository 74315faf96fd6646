"""Running unattended: supervision, status, logs and backups."""
