description: One month's reviews, as the API gives them.
source: shop
source_function: read
input_parameters:
  period: {type: datetime, format: "%Y%m", required: true, default: "202611", description: The month}
query:
  source: shop.reviews
  params: {month: "%(period)s"}
