"""All that people look at: printing, tables and the page. It reads plain `Contents`."""
