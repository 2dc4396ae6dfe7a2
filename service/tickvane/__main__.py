"""`python -m tickvane` is the `tickvane` command."""

from tickvane.app.cli import main

raise SystemExit(main())
