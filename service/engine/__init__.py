"""One cycle: read the account, settle the books, decide, then exit before entering."""
