# For the OpenAPI document, by schema. A test holds each against its schema.

SnapshotView: &snapshot
  time: "2027-01-02T03:00:01Z"
  camera: North gate
  width: 1920
  height: 1080
  objects:
    - {track: "9f2c41d7:3", box: [412, 88.5, 14, 7.5], label: drone, score: 0.91, confirmed: true}
  crop_url: /api/v1/snapshots/1/crop.jpg
  crop_box: [355, 28, 128, 128]
AlarmView: &alarm
  id: 1
  kind: drone
  state: ongoing
  severity: high
  reason: looked like a drone for 1.2 s
  area: North yard
  cameras: [North gate]
  node: null
  simulated: false
  suppressed_by: null
  drone_count: 1
  swarm: false
  late: false
  started_at: "2027-01-02T03:00:01Z"
  last_seen_at: "2027-01-02T03:00:09Z"
  raised_at: "2027-01-02T03:00:01.08Z"
  announced_at: "2027-01-02T03:00:01.08Z"
  escalated_at: null
  acknowledged_by: Ana
  acknowledged_at: "2027-01-02T03:00:08Z"
  note: Patrol sent
  note_by: Ana
  outcome: null
  closed_by: null
  closed_at: null
  keep: false
  merged_into: null
  snapshot_url: /api/v1/snapshots/1.jpg
  snapshot: *snapshot
  clip_url: /api/v1/clips/1.mp4
Acknowledgement: {note: Patrol sent}
Acknowledgements: {ids: [1, 2], note: Patrol sent}
Acknowledged: {acknowledged: [1], refused: {"2": Ana has already acknowledged this alarm}}
Closing: {outcome: bird, note: A gull}
BulkCloseRequest: {ids: [1, 2], outcome: bird, note: Gulls}
BulkCloseResponse: {closed: [1], refused: {"2": Ana has already closed this alarm as drone}}
ValueChange: {old: operator, new: administrator}
Note: {note: Police informed}
Keeping: {keep: true}
Moment: {time: "2027-01-02T03:00:08Z", what: Acknowledged, by: Ana, detail: Patrol sent}
AlarmMark:
  kind: drop
  label: Possible drop
  time: "2027-01-02T03:00:06Z"
  end_time: "2027-01-02T03:00:06.6Z"
  camera: North gate
  camera_id: 1
  track_id: 41
  box: [412, 88.5, 14, 7.5]
  width: 1920
  height: 1080
  fall_path:
    - {time: "2027-01-02T03:00:06.4Z", box: [417, 118, 4, 4]}
    - {time: "2027-01-02T03:00:06.6Z", box: [417, 145, 4, 4]}
  snapshot_url: /api/v1/snapshots/2.jpg
  position: null
  bearing: null
  location: null
FeedItem: &change
  {id: 42-4007847608000000, time: "2027-01-02T03:00:08Z", what: acknowledged, alarm: *alarm, detail: null}
FeedPage: {items: [*change], next_cursor: 42-4007847608000000}

DetectionView:
  id: 58
  time: "2027-01-02T03:00:01Z"
  node: north-mast
  camera: North gate
  simulated: false
  drill: false
  track: 3
  label: drone
  score: 0.91
  box: [412, 88.5, 14, 7.5]
  confirmed: true
  suppressed: false
TrackView:
  id: 3
  node: north-mast
  camera: North gate
  simulated: false
  drill: false
  started_at: "2027-01-02T02:59:59.8Z"
  last_seen_at: "2027-01-02T03:00:09Z"
  confirmed_at: "2027-01-02T03:00:01Z"
  label: drone
EvidenceView:
  kind: snapshot
  time: "2027-01-02T03:00:01Z"
  url: /api/v1/snapshots/1.jpg
  sha256: 5f70bf18a086007016e948b04aed3b82103a36bea41755b6cddfaf10ace3c6ef
  snapshot: *snapshot
VideoResponse: &video
  id: 1
  url: /api/v1/clips/1.mp4
  sha256: 9c1185a5c5e9fc54612808977ee8f548b2258d31a1f0c1b4e0f3a7d6c2b8e415
  size_bytes: 8012455
  camera_id: 1
  camera: North gate
  node: north-mast
  started_at: "2027-01-02T02:59:50.2Z"
  ended_at: "2027-01-02T03:00:06.2Z"
  received_at: "2027-01-02T03:00:09Z"
  width: 1920
  height: 1080
  is_time_estimated: false
RecordingRangeRequest: {end: "2027-01-02T03:00:01Z", minutes: 10}
RecordingResponse:
  id: 1
  camera_id: 1
  camera: North gate
  alarm_id: null
  requested_at: "2027-01-02T03:00:08Z"
  requested_by: Ana
  start: "2027-01-02T02:59:51Z"
  end: "2027-01-02T03:00:05Z"
  recorded_from: "2027-01-02T02:59:51Z"
  recorded_until: "2027-01-02T03:00:05Z"
  state: complete
  videos: [*video]

CameraView:
  id: 1
  name: North gate
  node: north-mast
  area: North yard
  area_id: 1
  simulated: false
  state: online
  reason: null
  in_view: {bird: 2}
  fps: 25
  dropped_frames: 0
  heard_at: "2027-01-02T03:00:02Z"
  clock_ahead_seconds: 0.01
  outbox_backlog: 0
  provider: CPUExecutionProvider
  settings: applied
NewSettings:
  version: unset
  area: North yard
  sensitivity: high
  zones: &zones [{kind: private, name: Houses, points: [[0, 0.8], [0.3, 0.8], [0.3, 1], [0, 1]]}]
CameraSettings: {camera: North gate, version: 5d41402a, area: North yard, sensitivity: high, zones: *zones}
DrillView:
  {state: passed, ordered_at: "2027-01-02T09:00:00Z", ordered_by: Ana, answered_at: "2027-01-02T09:00:01Z"}
AreaView: {id: 1, name: North yard, cameras: [North gate, North roof]}
NewName: {name: Workshops}
NewNode: {name: south-mast}
NodeView:
  id: 1
  name: north-mast
  heard: true
  heard_at: "2027-01-02T03:00:02Z"
  clock_ahead_seconds: 0.01
  outbox_backlog: 0
  provider: CPUExecutionProvider

Flight: {area: North yard, reason: Roof survey, drone_count: 1, minutes: 60}
Shelving: {camera_id: 1, reason: Scaffolding in view, minutes: 240}
WindowView:
  id: 1
  kind: authorised
  area: North yard
  camera: null
  camera_id: null
  drone_count: 1
  starts_at: "2027-01-02T09:00:00Z"
  ends_at: "2027-01-02T10:00:00Z"
  reason: Roof survey
  created_by: Ana

Figures:
  first_day: "2027-01-01"
  last_day: "2027-01-02"
  time_zone: Europe/London
  alarms: 1
  by_day: {"2027-01-01": 0, "2027-01-02": 1}
  by_hour_of_week: &week
    - &quiet [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    - *quiet
    - *quiet
    - *quiet
    - *quiet
    - [0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    - *quiet
  by_camera: [[North gate, 1]]
  outcomes: &one {alarms: 1, drones: 1, drone: 1, no_outcome: 0, authorised: 0, bird: 0, aircraft: 0, other: 0}
  outcomes_by_day:
    "2027-01-01": &none {alarms: 0, drones: 0, drone: 0, no_outcome: 0, authorised: 0, bird: 0, aircraft: 0, other: 0}
    "2027-01-02": *one
  outcomes_by_hour: [*none, *none, *none, *one]
  outcomes_by_area: [[North, *one]]
  outcomes_by_camera: [[North gate, *one]]
  drones_by_hour_of_week: *week
  suppressed: 0
  responses:
    {count: 1, mean_seconds: 7, slowest_seconds: 7, within: {"10": 1, "30": 1, "60": 1, "120": 1, "300": 1}}
  coverage: {blind_seconds: [], gaps: []}
Policy: {name: Northfield, time_zone: Europe/London, operators_acknowledge: true, alarm_days: 365}
PolicyChanges: {operators_acknowledge: true}
AuditView:
  id: 12
  time: "2027-01-02T03:00:08Z"
  actor: Ana
  actor_kind: person
  action: alarm.acknowledged
  alarm_id: 1
  detail: Patrol sent

NewPerson: {name: Bo, role: operator}
NewRole: {role: administrator}
PersonView: {id: 2, name: Bo, role: operator, created_at: "2027-01-01T09:00:00Z"}
SignInView:
  id: 5
  person: Bo
  address: 192.0.2.17
  browser: Firefox on Windows
  created_at: "2027-01-01T22:00:00Z"
  used_at: "2027-01-02T03:00:00Z"
  current: false
NewKey: {name: Pager, role: integrator, scopes: ["alarms:read"], per_minute: 600}
KeyView:
  {id: 1, name: Pager, role: integrator, scopes: ["alarms:read"], per_minute: 600, created_at: "2027-01-01T09:00:00Z"}
Secret: {secret: "The password, key or file", advice: What to do with it, file: null}

Problem: {type: "about:blank", title: Conflict, status: 409, detail: Ana has already acknowledged this alarm}
AdvisoryResponse:
  id: 1
  state: active
  alarm_id: null
  identified_as: null
  area: North yard
  camera: North gate
  camera_id: 1
  track: 41
  simulated: false
  suppressed_by: null
  started_at: "2027-01-02T03:00:01Z"
  last_seen_at: "2027-01-02T03:00:09Z"
  notified_at: "2027-01-02T03:00:01.08Z"
  box: [412, 88.5, 5, 3]
  width: 1920
  height: 1080
  bearing: 341.2
  elevation: 23.8
  where_to_look: "North of North gate: bearing 341°, 24° above the horizon"
  snapshot_url: null
  snapshot: null
PtzCameraResponse:
  camera_id: 2
  camera: Zoom mast
  area: North yard
  settings: {latitude: 51.5007, longitude: -0.1246, height: 6, heading: 18.4, follow: true}
  cueing_cameras: [North gate]
PtzStatus:
  mode: following
  error: null
  position: {pan: 0.12, tilt: 0.2, zoom: 0.18}
  latency_seconds: 0.3
  presets: [{token: "1", name: Main gate}]
SingleSignOnRequest:
  <<: &single_sign_on
    name: Site login
    issuer: https://login.example.org/realms/site
    client_id: skypicket
    dashboard_url: https://skypicket.example.org:8080/
    administrator_groups: [security-admins]
    operator_groups: [guards]
  client_secret: SECRET
SingleSignOnResponse:
  settings: *single_sign_on
  redirect_uri: https://skypicket.example.org:8080/sign-in/sso/callback
  problem: null
  failing_since: null
  checked_at: "2027-01-02T03:00:00Z"
SecondFactorEnrollmentResponse: {key: "JBSW…", uri: "otpauth://totp/Skypicket:admin?secret=JBSW…", qr_code: "<svg…"}
SecondFactorConfirmationRequest: {password: PASSWORD, code: "123456"}
PasswordRequest: {password: PASSWORD}
ReceiverCreateRequest:
  name: Roof
  source: {kind: adsb, url: "http://receiver.example.org/tar1090/data/aircraft.json"}
ReceiverUpdateRequest: {enabled: false}
ReceiverTestResult: &receiver_test {time: "2027-01-02T03:00:00Z", passed: true, detail: 12 airborne aircraft with a position}
ReceiverResponse:
  id: 1
  name: Roof
  kind: adsb
  address: http://receiver.example.org/…
  options: {}
  enabled: true
  polled_at: "2027-01-02T03:10:00Z"
  detail: HTTP 503
  failing_since: "2027-01-02T03:09:30Z"
  test_result: *receiver_test
AirspaceResponse:
  aircraft:
    - {address: 400ABC, flight: ABC123, time: "2027-01-02T03:00:00Z", latitude: 51.52, longitude: -0.13,
       altitude: 960, speed: 80, course: 90, seen_by: [North gate]}
  drones: []
OrientationCheck:
  {camera_id: 1, camera: North gate, state: misaligned, aircraft_count: 8, heading_correction: -5.2,
   tilt_correction: 0.3, uncertainty: 0.4}

CameraCreateRequest:
  {node: north-mast, name: North fence, source: "rtsp://camera.example/main", username: viewer, password: secret}
CameraUpdateRequest: {name: North gate, enabled: true}
CameraConnectionResponse: {source: "rtsp://camera.example/main", username: viewer, has_password: true, fixed: true}
ConnectionTestRequest: {node: north-mast, source: "rtsp://camera.example/main", field_of_view: 60}
ConnectionTestResponse:
  width: 1920
  height: 1080
  fps: 25
  image: /9j/4AAQ
  field_of_view: 60
  detection_range_metres: 145.5
  recognition_range_metres: 58.2
NodeSelectionRequest: {node: north-mast}
DiscoveredDevice: {onvif_address: "http://camera.example/onvif/device_service", name: Gate, hardware: C-200}
MediaProfilesRequest: {node: north-mast, onvif_address: camera.example, username: viewer, password: secret}
MediaProfile:
  {token: main, name: Main, source: "rtsp://camera.example/main", encoding: H264, width: 1920, height: 1080, fps: 25}
ModelResponse:
  id: 1
  name: Winter
  sha256: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
  size_bytes: 3537905
  uploaded_at: "2027-01-02T03:00:00Z"
  uploaded_by: Ana
  assigned_nodes: [north-mast]
  running_nodes: [north-mast]
ModelTargetsRequest: {nodes: [north-mast]}
ModelTargetsResponse: {nodes: [north-mast], skipped: {}}
OverrideRequest: {reason: The lost object was a kite}
