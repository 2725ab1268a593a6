"""The canonical column names, and the aliases that files and services use for them."""

from flarecast_ops.core.products import THRESHOLD_FLUX
from flarecast_ops.core.solar import ALL_KEYWORDS

#: Space-separated aliases by canonical name, best first. Matching ignores case and punctuation.
COLUMN_ALIASES = {
    # Times
    "start_time": "start begin_time begin begin_datetime event_starttime start_datetime "
    "event_start gstart flare_start flare_start_time time_start t_start onset",
    "peak_time": "peak max_time max max_datetime event_peaktime peak_datetime event_peak gpeak "
    "flare_peak flare_peak_time time_peak t_peak maximum",
    "end_time": "end end_datetime event_endtime stop_time stop event_stop event_end gend "
    "flare_end flare_end_time time_end t_end",
    "start_date": "begin_date",
    "peak_date": "max_date",
    "end_date": "stop_date",
    "time": "time_tag timestamp datetime",
    "date": "valid_date issue_date event_date flare_date",
    "year": "yyyy",
    "month": "",
    "day": "",
    # Flares
    "goes_class": "fl_goescls flare_class max_class class_type event_goes class xray_class "
    "goes_cls fclass goes_class_time_of_flare classification particulars1",
    "class_level": "level magnitude",
    "noaa_ar": "ar_noaanum active_region noaa_active_region noaa_region noaa_region_id "
    "active_region_number active_region_num noaa_ar_number noaa_ar_num region region_number "
    "noaa_number noaa ar_number ar_num ar nar nmbr reg",
    "satellite": "xrsb_irrad_source observatory obs sat goes_satellite",
    "location": "position source_location derived_position event_position loc",
    "goes_location": "hgs_coord",
    "latitude": "lat lat_hg hgs_y flare_loc_swpc_hgs_lat",
    "longitude": "lon long_hg hgs_x flare_loc_swpc_hgs_lon",
    "type": "",
    "status_text": "",
    "frm_name": "",
    "xrsb_irrad": "",
    "max_xrlong": "",
    "flr_id": "",
    "ename": "",
    # Regions
    "observed_date": "",
    "status": "",
    "carrington_longitude": "lo carrington_lon hgc_x",
    "area": "",
    "area_atdiskcenter": "",
    "area_unit": "",
    "spot_class": "mcintosh mcintosh_class ar_mcintoshcls z",
    "extent": "ll longitudinal_extent",
    "number_spots": "nn number_of_sunspots num_spots ar_numspots spot_count",
    "mag_class": "mag_type hale_class hale magnetic_class ar_mtwilsoncls",
    # SHARP records
    "harpnum": "harp harp_number",
    "t_rec": "",
    "observed_at": "",
    "series": "",
    "quality": "",
    "noaa_ars": "",
    "lat_fwt": "",
    "lon_fwt": "",
    "crval1": "",
    "crln_obs": "",
    **dict.fromkeys(ALL_KEYWORDS, ""),
    # X-rays
    "flux": "xrsb_flux xrsb b_flux b_avg xl xray_flux long_flux flux_long xray_long",
    "observed_flux": "xrsb_flux_observed",
    "short_flux": "xrsa_flux xrsa a_flux a_avg xs flux_short xray_short",
    "short_observed_flux": "xrsa_flux_observed",
    "flux_flag": "xrsb_flag xrsb_flags xrsb_quality b_flags b_qual_flag",
    "short_flux_flag": "xrsa_flag xrsa_flags xrsa_quality a_flags a_qual_flag",
    "energy": "",
    "background": "bkd1d_xrsb_flux xray_background",
    # Forecasts
    "method": "forecaster",
    "valid_from": "start_window window_start",
    "valid_to": "end_window window_end",
    "issued_at": "issue_time",
    "lead_day": "",
    "window_hours": "",
    "other_region": "catania_region_id model_region_id",
    "threshold": "",
    "probability": "",
    **{
        f"p_{name}": f"{name}_flare_probability prob_{name} {name}_prob {name}_plus"
        for name in map(str.lower, THRESHOLD_FLUX)
    },
    # The Scoreboard's names for the probability of a flare within one class.
    "only_c": "c",
    "only_m": "m",
    "only_x": "x",
    **{f"{letter}_class_{day}_day": "" for letter in "cmx" for day in (1, 2, 3)},
}
