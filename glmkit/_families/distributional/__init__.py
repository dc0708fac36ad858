"""Two-part and distributional families, composed of a density, an optional truncation and an optional zero part."""
