"""The simulated market, brokers to run against, the load generator and the peers."""
