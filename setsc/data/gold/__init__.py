"""The labels that people gave to documents, in whatever form they were saved."""
