"""A package, so that it wins over a `tests` package that a dependency installs by mistake."""
