"""Rule review: the web app, its in-memory index of products, explanations and rule import."""
