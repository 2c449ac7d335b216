SELECT topic, count(*) AS complaints
FROM pre_stage.reviews
WHERE period = :period AND sentiment_label = 'negative'
GROUP BY topic
