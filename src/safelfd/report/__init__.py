"""One document of findings, shown as terminal text, JSON or a web page, and the plots."""
