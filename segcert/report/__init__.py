"""Pictures of results, and the page on which to review them."""
