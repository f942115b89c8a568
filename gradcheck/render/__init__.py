"""Every output format, each rendered from `Report`s."""
