"""The price task: from level-1 quotes to the expected change of the mid."""
