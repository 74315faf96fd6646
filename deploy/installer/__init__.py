"""Installing, upgrading and removing mt5pilot for one Windows user."""
