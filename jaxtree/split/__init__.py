"""What makes a split good. Nothing here touches a row."""
