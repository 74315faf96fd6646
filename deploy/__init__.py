"""Setting mt5pilot up. Standard library only, as it runs before anything is installed."""
