"""`tickvane demo`: the real service, with a broker and a market inside its process."""
