description: The API sends some reviews twice.
source: memory
source_function: query
query:
  final_query: |
    SELECT DISTINCT id, posted::date AS date, shop AS store, body AS text
    FROM cleaned
    ORDER BY id
