"""Made-up handwriting and print. What the line reader knows of pens and paper, it has learnt from here."""
