"""Tables for a paper: `layout` arranges the text of `cells` and `footer`, and `rendering` writes it in each format."""
