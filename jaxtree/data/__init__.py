"""From a table as users have it to bins."""
