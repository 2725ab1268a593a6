-- Full-disk ≥M skill by year, compared with SWPC and climatology.
SELECT p.period AS year, h.mode, h.rival, h.cases, h.events, h.bss, h.rival_bss,
       p.last_day <= '2021-12-31' AS in_development_period
FROM score_period p, head_to_head_between('flarecast', p.first_day, p.last_day) h
WHERE p.period ~ '^\d+$' AND h.scope = 'disk' AND h.threshold = 'M' AND h.window_hours = 24
  AND h.rival IN ('swpc', 'climatology')
ORDER BY 1, 2, 3;
