SELECT
    store,
    1000.0 * count(*) FILTER (WHERE sentiment_label = 'negative') / monthly_visits AS per_1000_visits
FROM pre_stage.reviews
LEFT JOIN pre_stage.visits USING (store)
WHERE period = :period
GROUP BY store, monthly_visits
