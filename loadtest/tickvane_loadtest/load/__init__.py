"""`tickvane loadtest`: one input through Tickvane, its peers and two limits, measured alike."""
