"""What the HTML reports share: the page, its tables and its charts."""
