-- Skill against SWPC on common cases. Skill is computed within years, because pooling years inflates it.
-- The model was developed on data up to 2021, so that period is listed last and flagged.
SELECT mode, scope, threshold, cases, events,
       bss_within_years, rival_bss_within_years AS swpc_bss_within_years, in_development_period,
       bss, rival_bss AS swpc_bss, skill_over_rival
FROM (VALUES (false, date '2022-01-01', date '2999-12-31'), (true, '1900-01-01', '2021-12-31'))
     AS years (in_development_period, first_day, last_day),
     head_to_head_between('flarecast', first_day, last_day)
WHERE rival = 'swpc'
ORDER BY in_development_period, mode, scope, threshold;
