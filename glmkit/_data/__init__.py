"""Reading and checking columns, in memory or in partitions. Nothing here knows a formula."""
