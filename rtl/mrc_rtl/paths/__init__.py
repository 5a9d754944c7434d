"""Which way each packet goes (9.3; docs/paths.md). A peer context's QPs share what is known of its EVs."""
