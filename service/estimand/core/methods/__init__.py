"""One function for each question that a caller can ask: `Problem` in, result out."""
