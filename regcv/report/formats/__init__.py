"""Writers that turn a `Document` into plain text, HTML, Markdown or LaTeX."""
