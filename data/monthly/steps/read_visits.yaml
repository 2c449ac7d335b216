description: Visits by store, with the day on which they were exported.
source: files
source_function: read
query: {path: visits.csv}
