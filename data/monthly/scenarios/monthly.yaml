description: Fetch a month's reviews, clean them, and ask a model about each.
steps:
  - {step_name: fetch_reviews, data_name: fetched, show: false}
  - {step_name: clean_reviews, data_name: cleaned, show: false}
  - {step_name: drop_repeats, data_name: reviews, show: false}
  - {step_name: judge_reviews, data_name: answers}
  - {step_name: read_visits, data_name: visits}
