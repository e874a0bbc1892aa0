"""Import files that add and remove links in a shop, built from the shop's own product export."""
