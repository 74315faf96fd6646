"""The daemon and the command line: joins the market to the mind."""
