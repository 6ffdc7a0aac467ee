"""`find`: searches the corpora, and looks each match up in the datasets' builds."""
