"""Bodies that crawl along a line, and their scoring."""
