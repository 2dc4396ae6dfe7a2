"""The price task's offline side: its networks, baselines and starter."""
