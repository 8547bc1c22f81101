"""Real tools on real small projects, each beside a run with no sandbox."""
