"""Text, HTML and tables that present a fit."""
