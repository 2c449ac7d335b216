-- A complaint is a negative review. Reviews without text are not counted at all.
SELECT
    store,
    count(*) AS reviews,
    count(*) FILTER (WHERE sentiment_label = 'negative') AS complaints,
    avg((sentiment_label = 'negative')::int) AS rate
FROM pre_stage.reviews
WHERE period = :period AND status = 'done'
GROUP BY store
