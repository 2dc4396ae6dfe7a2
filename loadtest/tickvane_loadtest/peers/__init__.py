"""The plain job in other Python stream frameworks, for `tickvane loadtest` to compare with.

These modules run in an environment of their own (`requirements.txt`), and import nothing from
Tickvane. Each is started as `python -m tickvane_loadtest.peers.NAME JOB`, with `Job` as JSON.
"""
