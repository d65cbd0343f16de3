"""The data-directory tools in utils/. They work on tables alone, one at a time, and open no audio."""
