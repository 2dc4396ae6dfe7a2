"""The engine that serving, replay and training all call. No I/O and no clock."""
