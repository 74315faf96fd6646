"""The market: brokers, bars, server time and costs."""
