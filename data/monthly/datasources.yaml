APIs:
  Shop:
    name: The sample API
    base_url: ${SAMPLE_API_URL}
    throttle: 6000  # requests a minute

domains:
  shop:
    reviews:
      API: Shop
      description: Synthetic customer reviews, by month
      type: PagedJsonExtractor
      endpoint: /reviews
      paging: {style: page}
      response_map: {data: reviews, total: total}
