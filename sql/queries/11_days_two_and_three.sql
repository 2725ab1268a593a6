-- Skill of lead days 2 and 3, compared with the peers.
SELECT mode, rival, lead_day, threshold, cases, events, bss_within_years, rival_bss_within_years
FROM head_to_head
WHERE schedule = 'outlook'
ORDER BY mode, rival, threshold, lead_day;
