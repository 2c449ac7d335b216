warehouse: ../../output/monthly/warehouse.duckdb
connections:
  staging: {schema: staging}
  marts: {schema: marts}
origins:
  reviews: {table: reviews, connection: staging, periods_required: 1}
  visits: {table: visits, connection: staging, max_days_since_update: 90}
output: marts
indicators:
  complaint_rate: {sql: sql/complaint_rate.sql}
  complaint_topics: {sql: sql/complaint_topics.sql}
  complaints_per_visit: {sql: sql/complaints_per_visit.sql}
