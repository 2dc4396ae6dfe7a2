"""The offline side of Tickvane: train, evaluate and export."""
