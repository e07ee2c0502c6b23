BEGIN TRANSACTION;
CREATE TABLE alarm_cameras (
	alarm_id INTEGER NOT NULL, 
	camera_id INTEGER NOT NULL, 
	CONSTRAINT pk_alarm_cameras PRIMARY KEY (alarm_id, camera_id), 
	CONSTRAINT fk_alarm_cameras_alarm_id FOREIGN KEY(alarm_id) REFERENCES alarms (id) ON DELETE CASCADE, 
	CONSTRAINT fk_alarm_cameras_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id)
);
INSERT INTO "alarm_cameras" VALUES(1,1);
INSERT INTO "alarm_cameras" VALUES(2,3);
INSERT INTO "alarm_cameras" VALUES(2,1);
INSERT INTO "alarm_cameras" VALUES(2,2);
INSERT INTO "alarm_cameras" VALUES(2,4);
INSERT INTO "alarm_cameras" VALUES(3,3);
INSERT INTO "alarm_cameras" VALUES(3,4);
INSERT INTO "alarm_cameras" VALUES(4,1);
CREATE TABLE alarm_events (
	alarm_id INTEGER NOT NULL, 
	event_id INTEGER NOT NULL, 
	seen_at DATETIME NOT NULL, 
	drone_count BIGINT NOT NULL, 
	CONSTRAINT pk_alarm_events PRIMARY KEY (alarm_id, event_id), 
	CONSTRAINT fk_alarm_events_alarm_id FOREIGN KEY(alarm_id) REFERENCES alarms (id) ON DELETE CASCADE, 
	CONSTRAINT fk_alarm_events_event_id FOREIGN KEY(event_id) REFERENCES events (id)
);
INSERT INTO "alarm_events" VALUES(1,1,'2027-01-02 03:00:01.000000',3);
INSERT INTO "alarm_events" VALUES(3,3,'2027-01-02 03:05:01.000000',1);
INSERT INTO "alarm_events" VALUES(3,4,'2027-01-02 03:05:01.000000',1);
INSERT INTO "alarm_events" VALUES(4,5,'2027-01-02 03:05:01.000000',1);
CREATE TABLE alarms (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	kind TEXT NOT NULL, 
	subject TEXT, 
	area_id INTEGER, 
	camera_id INTEGER, 
	node_id INTEGER, 
	reason TEXT, 
	simulated BOOLEAN NOT NULL, 
	suppressed_by TEXT, 
	raised_at DATETIME NOT NULL, 
	started_at DATETIME NOT NULL, 
	last_seen_at DATETIME NOT NULL, 
	ongoing BOOLEAN NOT NULL, 
	drone_count INTEGER NOT NULL, 
	snapshot_id INTEGER, 
	clip_id INTEGER, 
	announced_at DATETIME NOT NULL, 
	escalated_at DATETIME, 
	acknowledged_at DATETIME, 
	acknowledged_by TEXT, 
	acknowledged_count INTEGER NOT NULL, 
	response_seconds DOUBLE, 
	note TEXT, 
	note_by TEXT, 
	outcome TEXT, 
	closed_at DATETIME, 
	closed_by TEXT, 
	keep BOOLEAN NOT NULL, 
	merged_into_id INTEGER, 
	waiting BOOLEAN NOT NULL, 
	charted_quarter INTEGER, 
	CONSTRAINT fk_alarms_area_id FOREIGN KEY(area_id) REFERENCES areas (id), 
	CONSTRAINT fk_alarms_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id), 
	CONSTRAINT fk_alarms_clip_id FOREIGN KEY(clip_id) REFERENCES clips (id), 
	CONSTRAINT fk_alarms_merged_into_id FOREIGN KEY(merged_into_id) REFERENCES alarms (id) ON DELETE CASCADE, 
	CONSTRAINT fk_alarms_node_id FOREIGN KEY(node_id) REFERENCES nodes (id), 
	CONSTRAINT fk_alarms_snapshot_id FOREIGN KEY(snapshot_id) REFERENCES snapshots (id)
);
INSERT INTO "alarms" VALUES(1,'drone',NULL,1,1,NULL,NULL,0,NULL,'2027-01-02 03:00:01.000000','2027-01-02 03:00:00.000000','2027-01-02 03:00:01.000000',0,3,1,1,'2027-01-02 03:00:01.000000',NULL,'2027-01-02 03:00:02.000000','Control room',3,1.0,'Seen from the gate','Control room','drone','2027-01-02 03:03:20.000000','Control room',1,NULL,0,1998732);
INSERT INTO "alarms" VALUES(2,'node_silent','node 1',NULL,NULL,1,'Its cameras are not being watched.',0,NULL,'2027-01-02 03:03:20.000000','2027-01-02 02:59:50.000000','2027-01-02 03:04:55.000000',1,0,NULL,NULL,'2027-01-02 03:03:20.000000',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,1,NULL);
INSERT INTO "alarms" VALUES(3,'drone',NULL,5,3,NULL,NULL,0,NULL,'2027-01-02 03:05:01.000000','2027-01-02 03:04:59.200000','2027-01-02 03:05:01.000000',1,1,3,NULL,'2027-01-02 03:05:01.000000',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,1,1998732);
INSERT INTO "alarms" VALUES(4,'drone',NULL,1,1,NULL,NULL,0,NULL,'2027-01-02 03:05:01.000000','2027-01-02 03:05:01.000000','2027-01-02 03:05:01.000000',1,1,4,NULL,'2027-01-02 03:05:01.000000',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,1,1998732);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0005');
CREATE TABLE api_keys (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	token_hash TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	revoked_at DATETIME, scopes JSON, per_minute INTEGER DEFAULT '3000' NOT NULL, 
	CONSTRAINT pk_api_keys PRIMARY KEY (id), 
	CONSTRAINT uq_api_keys_token_hash UNIQUE (token_hash)
);
INSERT INTO "api_keys" VALUES(1,'Control room','administrator','2557465d605d84af4630358fae551f94ab2c333f55a340d03936e2181b6b2f2e','2027-01-02 03:00:00.000000',NULL,NULL,3000);
CREATE TABLE areas (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	CONSTRAINT pk_areas PRIMARY KEY (id), 
	CONSTRAINT uq_areas_name UNIQUE (name)
);
INSERT INTO "areas" VALUES(1,'Gate');
INSERT INTO "areas" VALUES(2,'Shed');
INSERT INTO "areas" VALUES(3,'West');
INSERT INTO "areas" VALUES(4,'East');
INSERT INTO "areas" VALUES(5,'Yard');
CREATE TABLE audit_entries (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	time DATETIME NOT NULL, 
	actor TEXT NOT NULL, 
	actor_kind TEXT NOT NULL, 
	action TEXT NOT NULL, 
	alarm_id INTEGER, 
	detail TEXT
);
INSERT INTO "audit_entries" VALUES(1,'2027-01-02 03:00:00.000000','command line','console','key.created',NULL,'Control room (administrator)');
INSERT INTO "audit_entries" VALUES(2,'2027-01-02 02:59:50.000000','Control room','key','site.changed',NULL,'name from None to Synthetic site; time_zone from None to UTC');
INSERT INTO "audit_entries" VALUES(3,'2027-01-08 11:05:34.927097','command line','console','user.added',NULL,'Ana (administrator)');
INSERT INTO "audit_entries" VALUES(4,'2027-01-02 02:59:50.000000','Ana','person','user.signed_in',NULL,'from testclient');
INSERT INTO "audit_entries" VALUES(5,'2027-01-02 02:59:50.000000','Ana','person','user.sign_in_failed',NULL,'from testclient');
INSERT INTO "audit_entries" VALUES(6,'2027-01-02 02:59:50.000000','Control room','key','output.added',NULL,'webhook; webhook to http://127.0.0.1:9/…; filter {"kinds":["drone","drill","fault"],"severity":"warning","areas":[],"simulated":true,"changes":["raised","swarm","reopened","escalated"]}');
INSERT INTO "audit_entries" VALUES(7,'2027-01-02 02:59:50.000000','Control room','key','output.added',NULL,'mqtt; mqtt to 127.0.0.1:9, not encrypted; filter {"kinds":["drone","drill","fault"],"severity":"warning","areas":[],"simulated":true,"changes":["raised","swarm","reopened","escalated"]}');
INSERT INTO "audit_entries" VALUES(8,'2027-01-02 02:59:50.000000','Control room','key','output.added',NULL,'tak; tak to 127.0.0.1:9, not encrypted; filter {"kinds":["drone","drill","fault"],"severity":"warning","areas":[],"simulated":true,"changes":["raised","swarm","reopened","escalated"]}');
INSERT INTO "audit_entries" VALUES(9,'2027-01-02 02:59:50.000000','Control room','key','output.added',NULL,'message; message to json://…; filter {"kinds":["drone","drill","fault"],"severity":"warning","areas":[],"simulated":true,"changes":["raised","swarm","reopened","escalated"]}');
INSERT INTO "audit_entries" VALUES(10,'2027-01-02 02:59:50.000000','Control room','key','output.added',NULL,'ping; ping to http://127.0.0.1:9/…; filter {"kinds":["drone","drill","fault"],"severity":"warning","areas":[],"simulated":true,"changes":["raised","swarm","reopened","escalated"]}');
INSERT INTO "audit_entries" VALUES(11,'2027-01-02 02:59:50.000000','Control room','key','camera.placed',NULL,'West: height 0.0, heading 18.43, tilt 14.2, field of view 60.0, pointing error 0.2, position error 1.0, ground altitude 60.0, latitude 51.5, longitude -0.12072004');
INSERT INTO "audit_entries" VALUES(12,'2027-01-02 02:59:50.000000','Control room','key','camera.placed',NULL,'East: height 0.0, heading 341.57, tilt 14.2, field of view 60.0, pointing error 0.2, position error 1.0, ground altitude 60.0, latitude 51.5, longitude -0.11927996');
INSERT INTO "audit_entries" VALUES(13,'2027-01-02 02:59:50.000000','Control room','key','camera.placed',NULL,'Gate: height 0.0, heading 0.0, tilt 14.93, field of view 60.0, pointing error 0.2, position error 1.0, ground altitude 60.0, latitude 51.5, longitude -0.12');
INSERT INTO "audit_entries" VALUES(14,'2027-01-02 02:59:50.000000','Control room','key','plan.uploaded',NULL,'400 by 300');
INSERT INTO "audit_entries" VALUES(15,'2027-01-02 02:59:50.000000','Control room','key','plan.anchored',NULL,'51.501000, -0.121000 and 51.500000, -0.119000');
INSERT INTO "audit_entries" VALUES(16,'2027-01-02 03:00:02.000000','Control room','key','alarm.acknowledged',1,'Seen from the gate');
INSERT INTO "audit_entries" VALUES(17,'2027-01-02 03:03:20.000000','Control room','key','alarm.closed',1,'drone');
INSERT INTO "audit_entries" VALUES(18,'2027-01-02 03:03:20.000000','Control room','key','alarm.kept',1,NULL);
INSERT INTO "audit_entries" VALUES(19,'2027-01-02 03:04:55.000000','Control room','key','drill.ordered',NULL,'Shed');
INSERT INTO "audit_entries" VALUES(20,'2027-01-02 03:04:55.000000','Control room','key','suppression.added',NULL,'Shed shelved, 2027-01-02 03:04 to 2027-01-02 04:04 UTC: Repairs');
INSERT INTO "audit_entries" VALUES(21,'2027-01-02 03:04:55.000000','Control room','key','suppression.added',NULL,'Shed authorised, 2027-01-02 03:04 to 2027-01-02 04:04 UTC: Survey');
INSERT INTO "audit_entries" VALUES(22,'2027-01-02 03:04:55.000000','Control room','key','camera.configured',NULL,'Gate: sensitivity high; area as on the node; zones ignore Road');
CREATE TABLE cameras (
	id INTEGER NOT NULL, 
	node_id INTEGER NOT NULL, 
	area_id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	simulated BOOLEAN NOT NULL, 
	retired BOOLEAN NOT NULL, 
	state TEXT NOT NULL, 
	reason TEXT, 
	fps DOUBLE NOT NULL, 
	dropped_frames INTEGER NOT NULL, 
	in_view JSON NOT NULL, 
	troubled_since DATETIME, 
	troubled_at DATETIME, 
	watching_at DATETIME, 
	gap_cause TEXT, 
	settings JSON, 
	wanted_version TEXT, 
	applied_version TEXT, 
	CONSTRAINT pk_cameras PRIMARY KEY (id), 
	CONSTRAINT fk_cameras_area_id FOREIGN KEY(area_id) REFERENCES areas (id), 
	CONSTRAINT fk_cameras_node_id FOREIGN KEY(node_id) REFERENCES nodes (id), 
	CONSTRAINT uq_cameras_node_id_name UNIQUE (node_id, name)
);
INSERT INTO "cameras" VALUES(1,1,1,'Gate',0,0,'online',NULL,0.0,0,'{}',NULL,NULL,'2027-01-02 03:04:55.000000',NULL,'{"camera": "Gate", "version": "c321daf608ce4f4693b5a0317b299914", "area": null, "sensitivity": "high", "zones": [{"kind": "ignore", "name": "Road", "points": [[0.0, 0.0], [0.1, 0.0], [0.1, 0.1]]}]}','c321daf608ce4f4693b5a0317b299914',NULL);
INSERT INTO "cameras" VALUES(2,1,2,'Shed',0,0,'online',NULL,0.0,0,'{}',NULL,NULL,'2027-01-02 03:04:55.000000',NULL,NULL,NULL,NULL);
INSERT INTO "cameras" VALUES(3,1,3,'West',0,0,'online',NULL,0.0,0,'{}',NULL,NULL,'2027-01-02 03:04:55.000000',NULL,NULL,NULL,NULL);
INSERT INTO "cameras" VALUES(4,1,4,'East',0,0,'online',NULL,0.0,0,'{}',NULL,NULL,'2027-01-02 03:04:55.000000',NULL,NULL,NULL,NULL);
CREATE TABLE change_counter (
	id INTEGER NOT NULL, 
	last_number INTEGER NOT NULL, 
	last_news INTEGER NOT NULL, 
	CONSTRAINT pk_change_counter PRIMARY KEY (id)
);
INSERT INTO "change_counter" VALUES(1,11,11);
CREATE TABLE changes (
	number INTEGER NOT NULL, 
	time DATETIME NOT NULL, 
	alarm_id INTEGER NOT NULL, 
	what TEXT NOT NULL, 
	alarm JSON NOT NULL, 
	CONSTRAINT pk_changes PRIMARY KEY (number), 
	CONSTRAINT fk_changes_alarm_id FOREIGN KEY(alarm_id) REFERENCES alarms (id) ON DELETE CASCADE
);
INSERT INTO "changes" VALUES(1,'2027-01-02 03:00:01.000000',1,'raised','{"id": 1, "kind": "drone", "state": "ongoing", "severity": "critical", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": false, "suppressed_by": null, "drone_count": 3, "swarm": true, "started_at": "2027-01-02T03:00:00Z", "last_seen_at": "2027-01-02T03:00:01Z", "raised_at": "2027-01-02T03:00:01Z", "announced_at": "2027-01-02T03:00:01Z", "late": false, "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/1.jpg", "snapshot": {"time": "2027-01-02T03:00:00Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": "/api/v1/snapshots/1/crop.jpg?v=906fefdc6716", "crop_box": [90.0, 70.0, 64.0, 36.0]}, "clip_url": null}');
INSERT INTO "changes" VALUES(2,'2027-01-02 03:00:01.000000',1,'filmed','{"id": 1, "kind": "drone", "state": "ongoing", "severity": "critical", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": false, "suppressed_by": null, "drone_count": 3, "swarm": true, "started_at": "2027-01-02T03:00:00Z", "last_seen_at": "2027-01-02T03:00:01Z", "raised_at": "2027-01-02T03:00:01Z", "announced_at": "2027-01-02T03:00:01Z", "late": false, "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/1.jpg", "snapshot": {"time": "2027-01-02T03:00:00Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": "/api/v1/snapshots/1/crop.jpg?v=906fefdc6716", "crop_box": [90.0, 70.0, 64.0, 36.0]}, "clip_url": "/api/v1/clips/1.mp4"}');
INSERT INTO "changes" VALUES(3,'2027-01-02 03:00:02.000000',1,'acknowledged','{"id": 1, "kind": "drone", "state": "ongoing", "severity": "critical", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": false, "suppressed_by": null, "drone_count": 3, "swarm": true, "started_at": "2027-01-02T03:00:00Z", "last_seen_at": "2027-01-02T03:00:01Z", "raised_at": "2027-01-02T03:00:01Z", "announced_at": "2027-01-02T03:00:01Z", "late": false, "escalated_at": null, "acknowledged_by": "Control room", "acknowledged_at": "2027-01-02T03:00:02Z", "note": "Seen from the gate", "note_by": "Control room", "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/1.jpg", "snapshot": {"time": "2027-01-02T03:00:00Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": "/api/v1/snapshots/1/crop.jpg?v=906fefdc6716", "crop_box": [90.0, 70.0, 64.0, 36.0]}, "clip_url": "/api/v1/clips/1.mp4"}');
INSERT INTO "changes" VALUES(4,'2027-01-02 03:03:20.000000',1,'cleared','{"id": 1, "kind": "drone", "state": "cleared", "severity": "critical", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": false, "suppressed_by": null, "drone_count": 3, "swarm": true, "started_at": "2027-01-02T03:00:00Z", "last_seen_at": "2027-01-02T03:00:01Z", "raised_at": "2027-01-02T03:00:01Z", "announced_at": "2027-01-02T03:00:01Z", "late": false, "escalated_at": null, "acknowledged_by": "Control room", "acknowledged_at": "2027-01-02T03:00:02Z", "note": "Seen from the gate", "note_by": "Control room", "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/1.jpg", "snapshot": {"time": "2027-01-02T03:00:00Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": "/api/v1/snapshots/1/crop.jpg?v=906fefdc6716", "crop_box": [90.0, 70.0, 64.0, 36.0]}, "clip_url": "/api/v1/clips/1.mp4"}');
INSERT INTO "changes" VALUES(5,'2027-01-02 03:03:20.000000',2,'raised','{"id": 2, "kind": "node_silent", "state": "ongoing", "severity": "warning", "reason": "Its cameras are not being watched.", "area": null, "cameras": ["East", "Gate", "Shed", "West"], "node": "mast", "simulated": false, "suppressed_by": null, "drone_count": 0, "swarm": false, "started_at": "2027-01-02T02:59:50Z", "last_seen_at": "2027-01-02T03:03:20Z", "raised_at": "2027-01-02T03:03:20Z", "announced_at": "2027-01-02T03:03:20Z", "late": false, "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": null, "snapshot": null, "clip_url": null}');
INSERT INTO "changes" VALUES(6,'2027-01-02 03:03:20.000000',1,'closed','{"id": 1, "kind": "drone", "state": "cleared", "severity": "critical", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": false, "suppressed_by": null, "drone_count": 3, "swarm": true, "started_at": "2027-01-02T03:00:00Z", "last_seen_at": "2027-01-02T03:00:01Z", "raised_at": "2027-01-02T03:00:01Z", "announced_at": "2027-01-02T03:00:01Z", "late": false, "escalated_at": null, "acknowledged_by": "Control room", "acknowledged_at": "2027-01-02T03:00:02Z", "note": "Seen from the gate", "note_by": "Control room", "outcome": "drone", "closed_by": "Control room", "closed_at": "2027-01-02T03:03:20Z", "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/1.jpg", "snapshot": {"time": "2027-01-02T03:00:00Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": "/api/v1/snapshots/1/crop.jpg?v=906fefdc6716", "crop_box": [90.0, 70.0, 64.0, 36.0]}, "clip_url": "/api/v1/clips/1.mp4"}');
INSERT INTO "changes" VALUES(7,'2027-01-02 03:03:20.000000',1,'kept','{"id": 1, "kind": "drone", "state": "cleared", "severity": "critical", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": false, "suppressed_by": null, "drone_count": 3, "swarm": true, "started_at": "2027-01-02T03:00:00Z", "last_seen_at": "2027-01-02T03:00:01Z", "raised_at": "2027-01-02T03:00:01Z", "announced_at": "2027-01-02T03:00:01Z", "late": false, "escalated_at": null, "acknowledged_by": "Control room", "acknowledged_at": "2027-01-02T03:00:02Z", "note": "Seen from the gate", "note_by": "Control room", "outcome": "drone", "closed_by": "Control room", "closed_at": "2027-01-02T03:03:20Z", "keep": true, "merged_into": null, "snapshot_url": "/api/v1/snapshots/1.jpg", "snapshot": {"time": "2027-01-02T03:00:00Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": "/api/v1/snapshots/1/crop.jpg?v=906fefdc6716", "crop_box": [90.0, 70.0, 64.0, 36.0]}, "clip_url": "/api/v1/clips/1.mp4"}');
INSERT INTO "changes" VALUES(8,'2027-01-02 03:04:55.000000',2,'continued','{"id": 2, "kind": "node_silent", "state": "ongoing", "severity": "warning", "reason": "Its cameras are not being watched.", "area": null, "cameras": ["East", "Gate", "Shed", "West"], "node": "mast", "simulated": false, "suppressed_by": null, "drone_count": 0, "swarm": false, "started_at": "2027-01-02T02:59:50Z", "last_seen_at": "2027-01-02T03:04:55Z", "raised_at": "2027-01-02T03:03:20Z", "announced_at": "2027-01-02T03:03:20Z", "late": false, "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": null, "snapshot": null, "clip_url": null}');
INSERT INTO "changes" VALUES(9,'2027-01-02 03:05:01.000000',3,'raised','{"id": 3, "kind": "drone", "state": "ongoing", "severity": "high", "reason": null, "area": "Yard", "cameras": ["West"], "node": null, "simulated": false, "suppressed_by": null, "drone_count": 1, "swarm": false, "started_at": "2027-01-02T03:04:59.200000Z", "last_seen_at": "2027-01-02T03:05:01Z", "raised_at": "2027-01-02T03:05:01Z", "announced_at": "2027-01-02T03:05:01Z", "late": false, "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/2.jpg", "snapshot": {"time": "2027-01-02T03:04:59.200000Z", "camera": "West", "width": 640, "height": 360, "objects": [{"track": "w:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": null, "crop_box": null}, "clip_url": null}');
INSERT INTO "changes" VALUES(10,'2027-01-02 03:05:01.000000',3,'updated','{"id": 3, "kind": "drone", "state": "ongoing", "severity": "high", "reason": null, "area": "Yard", "cameras": ["East", "West"], "node": null, "simulated": false, "suppressed_by": null, "drone_count": 1, "swarm": false, "started_at": "2027-01-02T03:04:59.200000Z", "last_seen_at": "2027-01-02T03:05:01Z", "raised_at": "2027-01-02T03:05:01Z", "announced_at": "2027-01-02T03:05:01Z", "late": false, "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/3.jpg", "snapshot": {"time": "2027-01-02T03:04:59.200000Z", "camera": "East", "width": 640, "height": 360, "objects": [{"track": "e:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": null, "crop_box": null}, "clip_url": null}');
INSERT INTO "changes" VALUES(11,'2027-01-02 03:05:01.000000',4,'raised','{"id": 4, "kind": "drone", "state": "ongoing", "severity": "high", "reason": null, "area": "Gate", "cameras": ["Gate"], "node": null, "simulated": false, "suppressed_by": null, "drone_count": 1, "swarm": false, "started_at": "2027-01-02T03:05:01Z", "last_seen_at": "2027-01-02T03:05:01Z", "raised_at": "2027-01-02T03:05:01Z", "announced_at": "2027-01-02T03:05:01Z", "late": false, "escalated_at": null, "acknowledged_by": null, "acknowledged_at": null, "note": null, "note_by": null, "outcome": null, "closed_by": null, "closed_at": null, "keep": false, "merged_into": null, "snapshot_url": "/api/v1/snapshots/4.jpg", "snapshot": {"time": "2027-01-02T03:05:01Z", "camera": "Gate", "width": 640, "height": 360, "objects": [{"track": "again:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}], "crop_url": null, "crop_box": null}, "clip_url": null}');
CREATE TABLE clip_chunks (
	id INTEGER NOT NULL, 
	node_id INTEGER NOT NULL, 
	event_uid TEXT NOT NULL, 
	count INTEGER NOT NULL, 
	"index" INTEGER NOT NULL, 
	received_at DATETIME NOT NULL, 
	data BLOB NOT NULL, 
	CONSTRAINT pk_clip_chunks PRIMARY KEY (id), 
	CONSTRAINT fk_clip_chunks_node_id FOREIGN KEY(node_id) REFERENCES nodes (id), 
	CONSTRAINT uq_clip_chunks_node_id_event_uid_count_index UNIQUE (node_id, event_uid, count, "index")
);
INSERT INTO "clip_chunks" VALUES(1,1,'incomplete',2,0,'2027-01-02 03:00:01.000000',X'68616C66');
CREATE TABLE clips (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	node_id INTEGER NOT NULL, 
	event_uid TEXT NOT NULL, 
	received_at DATETIME NOT NULL, 
	sha256 TEXT NOT NULL, 
	size_bytes INTEGER NOT NULL, 
	CONSTRAINT fk_clips_node_id FOREIGN KEY(node_id) REFERENCES nodes (id), 
	CONSTRAINT uq_clips_node_id_event_uid UNIQUE (node_id, event_uid)
);
INSERT INTO "clips" VALUES(1,1,'0cc0f542a70a4077993b7233abf20e3e','2027-01-02 03:00:01.000000','bd25bb440e0b570b36778e5978169cdedb974c666bfd8b56982937d7a42303dc',16);
CREATE TABLE coverage_gaps (
	id INTEGER NOT NULL, 
	camera_id INTEGER NOT NULL, 
	started_at DATETIME NOT NULL, 
	ended_at DATETIME NOT NULL, 
	seconds DOUBLE NOT NULL, 
	cause TEXT NOT NULL, 
	CONSTRAINT pk_coverage_gaps PRIMARY KEY (id), 
	CONSTRAINT fk_coverage_gaps_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id)
);
INSERT INTO "coverage_gaps" VALUES(1,4,'2027-01-02 02:59:50.000000','2027-01-02 03:04:55.000000',305.0,'silent');
INSERT INTO "coverage_gaps" VALUES(2,1,'2027-01-02 02:59:50.000000','2027-01-02 03:04:55.000000',305.0,'silent');
INSERT INTO "coverage_gaps" VALUES(3,2,'2027-01-02 02:59:50.000000','2027-01-02 03:04:55.000000',305.0,'silent');
INSERT INTO "coverage_gaps" VALUES(4,3,'2027-01-02 02:59:50.000000','2027-01-02 03:04:55.000000',305.0,'silent');
CREATE TABLE deliveries (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	destination_id INTEGER NOT NULL, 
	change_number INTEGER, 
	uid TEXT NOT NULL, 
	what TEXT NOT NULL, 
	queued_at DATETIME NOT NULL, 
	state TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	refusals INTEGER NOT NULL, 
	attempted_at DATETIME, 
	detail TEXT, 
	CONSTRAINT fk_deliveries_destination_id FOREIGN KEY(destination_id) REFERENCES destinations (id) ON DELETE CASCADE, 
	CONSTRAINT fk_deliveries_change_number FOREIGN KEY(change_number) REFERENCES changes (number) ON DELETE CASCADE
);
INSERT INTO "deliveries" VALUES(1,1,1,'73091175ca664a08a3f05770bc66b610','raised','2027-01-02 03:05:02.000000','delivered',1,0,'2027-01-02 03:05:02.000000','HTTP 200');
INSERT INTO "deliveries" VALUES(2,2,1,'47ce8565a7414803bd6d58748bccc1c1','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(3,3,1,'9cb17555e26d4d65b795036baecdcf38','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(4,4,1,'89cd5d4c350a4b6bbc0ec62c7908da89','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(5,1,5,'e6e3fd72b86c40baadaa22b932c9ae0a','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(6,2,5,'f222b1075c854342a4607b00cec1b8c6','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(7,3,5,'756a082eda5347d982e60352da711d7e','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(8,4,5,'54b859b2920f4fe997223eb61f3729fa','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(9,1,9,'3ddd6bd19fde49468ebd2ee35e6b70d8','raised','2027-01-02 03:05:02.000000','waiting',6,0,'2027-01-02 03:05:02.000000','HTTP 500');
INSERT INTO "deliveries" VALUES(10,2,9,'fe362b31e67948e3841e5f848657e8d3','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(11,3,9,'c79038f3b6b2480ea3d87b27af4a5214','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(12,4,9,'19bc3447ce1d4baa862fb130be0593d0','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(13,1,11,'1be7555b55e44ba9b01e007101f583a6','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(14,2,11,'c7cbc93ba3c04fbe95a15c929d468086','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(15,3,11,'006852a2a133499eb1beeffeff5147a9','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
INSERT INTO "deliveries" VALUES(16,4,11,'fae28a7dc5d14e7aa78d7d30e66c469c','raised','2027-01-02 03:05:02.000000','waiting',0,0,NULL,NULL);
CREATE TABLE destinations (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	uid TEXT NOT NULL, 
	name TEXT NOT NULL, 
	target JSON NOT NULL, 
	signing_secret TEXT NOT NULL, 
	filter JSON NOT NULL, 
	enabled BOOLEAN NOT NULL, 
	revision INTEGER NOT NULL, 
	followed_to INTEGER NOT NULL, 
	problem TEXT, 
	failing_since DATETIME, 
	delivered_at DATETIME, 
	CONSTRAINT uq_destinations_name UNIQUE (name)
);
INSERT INTO "destinations" VALUES(1,'35e3cd40f3074550bec2508f594799b9','webhook','{"ca": null, "certificate": null, "certificate_password": null, "url": "http://127.0.0.1:9/hook", "kind": "webhook"}','whsec_c3ludGhldGljIHNpZ25pbmcgc2VjcmV0','{"kinds": ["drone", "drill", "fault"], "severity": "warning", "areas": [], "simulated": true, "changes": ["raised", "swarm", "reopened", "escalated"]}',1,1,11,'HTTP 500','2027-01-02 03:05:02.000000','2027-01-02 03:05:02.000000');
INSERT INTO "destinations" VALUES(2,'4037d8c384c44d8eadaa44b4fe038355','mqtt','{"ca": null, "certificate": null, "certificate_password": null, "host": "127.0.0.1", "port": 9, "tls": false, "kind": "mqtt", "username": "user", "password": "synthetic", "prefix": "skypicket", "discovery_prefix": "homeassistant"}','whsec_c3ludGhldGljIHNpZ25pbmcgc2VjcmV0','{"kinds": ["drone", "drill", "fault"], "severity": "warning", "areas": [], "simulated": true, "changes": ["raised", "swarm", "reopened", "escalated"]}',1,1,11,NULL,NULL,NULL);
INSERT INTO "destinations" VALUES(3,'9fdbfe951235466a92399a997cac1c4e','tak','{"ca": null, "certificate": null, "certificate_password": null, "host": "127.0.0.1", "port": 9, "tls": false, "kind": "tak", "server_name": null}','whsec_c3ludGhldGljIHNpZ25pbmcgc2VjcmV0','{"kinds": ["drone", "drill", "fault"], "severity": "warning", "areas": [], "simulated": true, "changes": ["raised", "swarm", "reopened", "escalated"]}',1,1,11,NULL,NULL,NULL);
INSERT INTO "destinations" VALUES(4,'03b7171ec2b14115a831b703eda25fa1','message','{"kind": "message", "url": "json://127.0.0.1:9/", "snapshot": true, "dashboard_url": null}','whsec_c3ludGhldGljIHNpZ25pbmcgc2VjcmV0','{"kinds": ["drone", "drill", "fault"], "severity": "warning", "areas": [], "simulated": true, "changes": ["raised", "swarm", "reopened", "escalated"]}',1,1,11,NULL,NULL,NULL);
INSERT INTO "destinations" VALUES(5,'8996f1cbd1a14ccbb289afbec5d8d92c','ping','{"ca": null, "certificate": null, "certificate_password": null, "url": "http://127.0.0.1:9/ping", "kind": "ping", "every_seconds": 60}','whsec_c3ludGhldGljIHNpZ25pbmcgc2VjcmV0','{"kinds": ["drone", "drill", "fault"], "severity": "warning", "areas": [], "simulated": true, "changes": ["raised", "swarm", "reopened", "escalated"]}',1,1,11,NULL,NULL,NULL);
CREATE TABLE detections (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	event_id INTEGER NOT NULL, 
	track_id INTEGER NOT NULL, 
	camera_id INTEGER NOT NULL, 
	time DATETIME NOT NULL, 
	label TEXT NOT NULL, 
	score DOUBLE NOT NULL, 
	confirmed BOOLEAN NOT NULL, 
	suppressed BOOLEAN NOT NULL, 
	"left" DOUBLE NOT NULL, 
	top DOUBLE NOT NULL, 
	width DOUBLE NOT NULL, 
	height DOUBLE NOT NULL, 
	CONSTRAINT fk_detections_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id), 
	CONSTRAINT fk_detections_event_id FOREIGN KEY(event_id) REFERENCES events (id) ON DELETE CASCADE, 
	CONSTRAINT fk_detections_track_id FOREIGN KEY(track_id) REFERENCES tracks (id)
);
INSERT INTO "detections" VALUES(1,1,1,1,'2027-01-02 03:00:00.000000','drone',0.9,1,0,100.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(2,1,1,1,'2027-01-02 03:00:01.000000','drone',0.9,1,0,100.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(3,1,2,1,'2027-01-02 03:00:00.000000','drone',0.9,1,0,140.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(4,1,2,1,'2027-01-02 03:00:01.000000','drone',0.9,1,0,140.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(5,1,3,1,'2027-01-02 03:00:00.000000','drone',0.9,1,0,180.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(6,1,3,1,'2027-01-02 03:00:01.000000','drone',0.9,1,0,180.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(7,2,4,2,'2027-01-02 03:00:02.000000','bird',0.9,0,0,100.0,80.0,12.0,8.0);
INSERT INTO "detections" VALUES(8,3,5,3,'2027-01-02 03:04:59.200000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(9,3,5,3,'2027-01-02 03:04:59.400000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(10,3,5,3,'2027-01-02 03:04:59.600000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(11,3,5,3,'2027-01-02 03:04:59.800000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(12,3,5,3,'2027-01-02 03:05:00.000000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(13,3,5,3,'2027-01-02 03:05:00.200000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(14,3,5,3,'2027-01-02 03:05:00.400000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(15,3,5,3,'2027-01-02 03:05:00.600000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(16,3,5,3,'2027-01-02 03:05:00.800000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(17,3,5,3,'2027-01-02 03:05:01.000000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(18,4,6,4,'2027-01-02 03:04:59.200000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(19,4,6,4,'2027-01-02 03:04:59.400000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(20,4,6,4,'2027-01-02 03:04:59.600000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(21,4,6,4,'2027-01-02 03:04:59.800000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(22,4,6,4,'2027-01-02 03:05:00.000000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(23,4,6,4,'2027-01-02 03:05:00.200000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(24,4,6,4,'2027-01-02 03:05:00.400000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(25,4,6,4,'2027-01-02 03:05:00.600000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(26,4,6,4,'2027-01-02 03:05:00.800000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(27,4,6,4,'2027-01-02 03:05:01.000000','drone',0.9,1,0,319.0,179.0,2.0,2.0);
INSERT INTO "detections" VALUES(28,5,7,1,'2027-01-02 03:05:01.000000','drone',0.9,1,0,100.0,80.0,12.0,8.0);
CREATE TABLE drills (
	id INTEGER NOT NULL, 
	uid TEXT NOT NULL, 
	camera_id INTEGER NOT NULL, 
	ordered_at DATETIME NOT NULL, 
	ordered_by TEXT NOT NULL, 
	answered_at DATETIME, 
	CONSTRAINT pk_drills PRIMARY KEY (id), 
	CONSTRAINT fk_drills_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id), 
	CONSTRAINT uq_drills_uid UNIQUE (uid)
);
INSERT INTO "drills" VALUES(1,'90ed406413a04698bc4bf7b587e281d5',2,'2027-01-02 03:04:55.000000','Control room',NULL);
CREATE TABLE events (
	id INTEGER NOT NULL, 
	node_id INTEGER NOT NULL, 
	uid TEXT NOT NULL, 
	camera_id INTEGER NOT NULL, 
	area_id INTEGER NOT NULL, 
	sent_at DATETIME NOT NULL, 
	received_at DATETIME NOT NULL, 
	simulated BOOLEAN NOT NULL, 
	drill BOOLEAN NOT NULL, 
	width INTEGER NOT NULL, 
	height INTEGER NOT NULL, 
	drone_count INTEGER NOT NULL, 
	CONSTRAINT pk_events PRIMARY KEY (id), 
	CONSTRAINT fk_events_area_id FOREIGN KEY(area_id) REFERENCES areas (id), 
	CONSTRAINT fk_events_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id), 
	CONSTRAINT fk_events_node_id FOREIGN KEY(node_id) REFERENCES nodes (id), 
	CONSTRAINT uq_events_node_id_uid UNIQUE (node_id, uid)
);
INSERT INTO "events" VALUES(1,1,'0cc0f542a70a4077993b7233abf20e3e',1,1,'2027-01-02 03:00:01.000000','2027-01-02 03:00:01.000000',0,0,640,360,3);
INSERT INTO "events" VALUES(2,1,'be8acd0219fb44f8b52995c19ce397c7',2,2,'2027-01-02 03:00:02.000000','2027-01-02 03:00:02.000000',0,0,640,360,0);
INSERT INTO "events" VALUES(3,1,'6edb1e3df4084fe59dbe01a2958b37dc',3,5,'2027-01-02 03:05:01.000000','2027-01-02 03:05:01.000000',0,0,640,360,1);
INSERT INTO "events" VALUES(4,1,'ec06eaa6452d4c0fbf5139acb407e055',4,5,'2027-01-02 03:05:01.000000','2027-01-02 03:05:01.000000',0,0,640,360,1);
INSERT INTO "events" VALUES(5,1,'728a8a8c7eb44220bef05387497f3f8d',1,1,'2027-01-02 03:05:01.000000','2027-01-02 03:05:01.000000',0,0,640,360,1);
CREATE TABLE metric_totals (
	name TEXT NOT NULL, 
	value DOUBLE NOT NULL, 
	CONSTRAINT pk_metric_totals PRIMARY KEY (name)
);
INSERT INTO "metric_totals" VALUES('events',6.0);
CREATE TABLE nodes (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	heard_at DATETIME, 
	heard_since DATETIME, 
	removed_at DATETIME, 
	clock_ahead_seconds DOUBLE NOT NULL, 
	outbox_backlog INTEGER NOT NULL, 
	provider TEXT, disk_fault TEXT, disk_fault_at DATETIME, naming_since DATETIME, names_added INTEGER DEFAULT '0' NOT NULL, 
	CONSTRAINT pk_nodes PRIMARY KEY (id), 
	CONSTRAINT uq_nodes_name UNIQUE (name)
);
INSERT INTO "nodes" VALUES(1,'mast','2027-01-02 03:04:55.000000','2027-01-02 03:04:55.000000',NULL,0.0,0,NULL,NULL,NULL,'2027-01-02 02:59:50.000000',9);
CREATE TABLE placements (
	id INTEGER NOT NULL, 
	camera_id INTEGER NOT NULL, 
	since DATETIME NOT NULL, 
	until DATETIME, 
	turned_at DATETIME, 
	latitude DOUBLE NOT NULL, 
	longitude DOUBLE NOT NULL, 
	height DOUBLE NOT NULL, 
	heading DOUBLE NOT NULL, 
	tilt DOUBLE NOT NULL, 
	field_of_view DOUBLE NOT NULL, 
	pointing_error DOUBLE NOT NULL, 
	position_error DOUBLE NOT NULL, 
	ground_altitude DOUBLE, 
	CONSTRAINT pk_placements PRIMARY KEY (id), 
	CONSTRAINT fk_placements_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id)
);
INSERT INTO "placements" VALUES(1,3,'2027-01-02 02:59:50.000000',NULL,NULL,51.5,-0.12072004,0.0,18.43,14.2,60.0,0.2,1.0,60.0);
INSERT INTO "placements" VALUES(2,4,'2027-01-02 02:59:50.000000',NULL,NULL,51.5,-0.11927996,0.0,341.57,14.2,60.0,0.2,1.0,60.0);
INSERT INTO "placements" VALUES(3,1,'2027-01-02 02:59:50.000000',NULL,NULL,51.5,-0.12,0.0,0.0,14.93,60.0,0.2,1.0,60.0);
CREATE TABLE plans (
	id INTEGER NOT NULL, 
	picture BLOB NOT NULL, 
	media_type TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	width INTEGER NOT NULL, 
	height INTEGER NOT NULL, 
	anchors JSON, 
	CONSTRAINT pk_plans PRIMARY KEY (id)
);
INSERT INTO "plans" VALUES(1,X'89504E470D0A1A0A0000000D49484452000001900000012C0800000000C8DCBA1E00000305494441547801EDC131010000008230ED5F8C58D6E0702B3993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233293993923329399392332939939233196DA4EB8D4E69F14A0000000049454E44AE426082','image/png','cc8da9954ae68670261c36193dfb5e8f0c3b5d419628fa4438f77fdfa8de9064',400,300,'[{"x": 10.0, "y": 10.0, "latitude": 51.501, "longitude": -0.121}, {"x": 90.0, "y": 90.0, "latitude": 51.5, "longitude": -0.119}]');
CREATE TABLE processes (
	uid TEXT NOT NULL, 
	seen_at DATETIME NOT NULL, 
	connected BOOLEAN NOT NULL, 
	since DATETIME NOT NULL, 
	watched JSON NOT NULL, 
	CONSTRAINT pk_processes PRIMARY KEY (uid)
);
INSERT INTO "processes" VALUES('0f6850a3e86e4b599f69c443ae0d3857','2027-01-02 03:05:02.000000',1,'2027-01-02 03:05:02.000000','[[1, 640]]');
CREATE TABLE sending_lease (
	id INTEGER NOT NULL, 
	token TEXT, 
	CONSTRAINT pk_sending_lease PRIMARY KEY (id)
);
INSERT INTO "sending_lease" VALUES(1,NULL);
CREATE TABLE set_aside_messages (
	id INTEGER NOT NULL, 
	received_at DATETIME NOT NULL, 
	topic TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	size_bytes INTEGER NOT NULL, 
	payload_start BLOB NOT NULL, 
	CONSTRAINT pk_set_aside_messages PRIMARY KEY (id)
);
INSERT INTO "set_aside_messages" VALUES(1,'2027-01-02 03:00:01.000000','skypicket/v1/nodes/mast/events','message: Invalid JSON: expected ident at line 1 column 2',8,X'6E6F74204A534F4E');
CREATE TABLE sign_in_attempts (
	id INTEGER NOT NULL, 
	time DATETIME NOT NULL, 
	address TEXT NOT NULL, 
	name_mark TEXT NOT NULL, 
	CONSTRAINT pk_sign_in_attempts PRIMARY KEY (id)
);
INSERT INTO "sign_in_attempts" VALUES(1,'2027-01-02 02:59:50.000000','testclient','24d4b');
CREATE TABLE "sign_ins" (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	user_id INTEGER NOT NULL, 
	token_hash TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	used_at DATETIME NOT NULL, address TEXT, browser TEXT, 
	CONSTRAINT fk_sign_ins_user_id FOREIGN KEY(user_id) REFERENCES users (id), 
	CONSTRAINT uq_sign_ins_token_hash UNIQUE (token_hash)
);
INSERT INTO "sign_ins" VALUES(1,1,'d9a1a229e94a51baa498d62d08c136f5944595c79d8d6f2c7c6a6a9868fe776a','2027-01-02 02:59:50.000000','2027-01-02 02:59:50.000000','testclient',NULL);
CREATE TABLE site (
	id INTEGER NOT NULL, 
	policy JSON NOT NULL, 
	CONSTRAINT pk_site PRIMARY KEY (id)
);
INSERT INTO "site" VALUES(1,'{"name": "Synthetic site", "time_zone": "UTC", "operators_acknowledge": false, "escalate_after_seconds": 120, "alarm_days": null, "detection_days": 30, "disk_percent": 90, "alarm_days_when_full": null}');
CREATE TABLE snapshots (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	event_id INTEGER NOT NULL, 
	time DATETIME NOT NULL, 
	sha256 TEXT NOT NULL, 
	size_bytes INTEGER NOT NULL, 
	drone_count INTEGER NOT NULL, 
	objects JSON NOT NULL, 
	crop_sha256 TEXT, 
	crop_box JSON, 
	CONSTRAINT fk_snapshots_event_id FOREIGN KEY(event_id) REFERENCES events (id) ON DELETE CASCADE, 
	CONSTRAINT uq_snapshots_event_id UNIQUE (event_id)
);
INSERT INTO "snapshots" VALUES(1,1,'2027-01-02 03:00:00.000000','9d92188d6a940554848fc3b35b4e9941bc57f7b1186976a9e053d1f8ff8aaed5',675,3,'[{"track": "run:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:1", "box": [140.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}, {"track": "run:2", "box": [180.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}]','906fefdc67165a1a1fe3aefbab91935049b42a5460a0c50629a6579c133f3ba6','[90.0, 70.0, 64.0, 36.0]');
INSERT INTO "snapshots" VALUES(2,3,'2027-01-02 03:04:59.200000','906fefdc67165a1a1fe3aefbab91935049b42a5460a0c50629a6579c133f3ba6',675,1,'[{"track": "w:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}]',NULL,NULL);
INSERT INTO "snapshots" VALUES(3,4,'2027-01-02 03:04:59.200000','906fefdc67165a1a1fe3aefbab91935049b42a5460a0c50629a6579c133f3ba6',675,1,'[{"track": "e:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}]',NULL,NULL);
INSERT INTO "snapshots" VALUES(4,5,'2027-01-02 03:05:01.000000','1eac8f88eb6badbb803fa5c11a8fe42609f3efceb925f8f0896103c6e49821b9',675,1,'[{"track": "again:0", "box": [100.0, 80.0, 12.0, 8.0], "label": "drone", "score": 0.9, "confirmed": true, "suppressed": false}]',NULL,NULL);
CREATE TABLE suppression_windows (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	kind TEXT NOT NULL, 
	area_id INTEGER, 
	camera_id INTEGER, 
	drone_count INTEGER, 
	starts_at DATETIME NOT NULL, 
	ends_at DATETIME NOT NULL, 
	reason TEXT NOT NULL, 
	created_by TEXT NOT NULL, 
	CONSTRAINT fk_suppression_windows_area_id FOREIGN KEY(area_id) REFERENCES areas (id), 
	CONSTRAINT fk_suppression_windows_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id)
);
INSERT INTO "suppression_windows" VALUES(1,'shelved',NULL,2,NULL,'2027-01-02 03:04:55.000000','2027-01-02 04:04:55.000000','Repairs','Control room');
INSERT INTO "suppression_windows" VALUES(2,'authorised',2,NULL,1,'2027-01-02 03:04:55.000000','2027-01-02 04:04:55.000000','Survey','Control room');
CREATE TABLE tracks (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	camera_id INTEGER NOT NULL, 
	uid TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	last_seen_at DATETIME NOT NULL, 
	confirmed_at DATETIME, 
	CONSTRAINT fk_tracks_camera_id FOREIGN KEY(camera_id) REFERENCES cameras (id), 
	CONSTRAINT uq_tracks_camera_id_uid UNIQUE (camera_id, uid)
);
INSERT INTO "tracks" VALUES(1,1,'run:0','2027-01-02 03:00:00.000000','2027-01-02 03:00:01.000000','2027-01-02 03:00:00.000000');
INSERT INTO "tracks" VALUES(2,1,'run:1','2027-01-02 03:00:00.000000','2027-01-02 03:00:01.000000','2027-01-02 03:00:00.000000');
INSERT INTO "tracks" VALUES(3,1,'run:2','2027-01-02 03:00:00.000000','2027-01-02 03:00:01.000000','2027-01-02 03:00:00.000000');
INSERT INTO "tracks" VALUES(4,2,'bird:0','2027-01-02 03:00:02.000000','2027-01-02 03:00:02.000000',NULL);
INSERT INTO "tracks" VALUES(5,3,'w:0','2027-01-02 03:04:59.200000','2027-01-02 03:05:01.000000','2027-01-02 03:04:59.200000');
INSERT INTO "tracks" VALUES(6,4,'e:0','2027-01-02 03:04:59.200000','2027-01-02 03:05:01.000000','2027-01-02 03:04:59.200000');
INSERT INTO "tracks" VALUES(7,1,'again:0','2027-01-02 03:05:01.000000','2027-01-02 03:05:01.000000','2027-01-02 03:05:01.000000');
CREATE TABLE "users" (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	name TEXT NOT NULL, 
	folded_name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	password_hash TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT uq_users_folded_name UNIQUE (folded_name)
);
INSERT INTO "users" VALUES(1,'Ana','ana','administrator','$argon2id$v=19$m=65536,t=3,p=4$tU7xStzx/1KavNQb9f3g0A$EeQXvaa/L3lKamMzFz6bdfSDHXjGnrvenJA/b5fPvvA','2027-01-08 11:05:34.927097');
CREATE INDEX ix_audit_entries_action_time ON audit_entries (action, time);
CREATE INDEX ix_audit_entries_actor_time ON audit_entries (actor, time);
CREATE INDEX ix_audit_entries_alarm_id ON audit_entries (alarm_id);
CREATE INDEX ix_audit_entries_time_id ON audit_entries (time, id);
CREATE INDEX ix_clips_sha256 ON clips (sha256);
CREATE INDEX ix_coverage_gaps_ended_at ON coverage_gaps (ended_at);
CREATE INDEX ix_drills_camera_id ON drills (camera_id);
CREATE INDEX ix_drills_ordered_at ON drills (ordered_at);
CREATE INDEX ix_suppression_windows_ends_at ON suppression_windows (ends_at);
CREATE INDEX ix_detections_camera_id_time_id ON detections (camera_id, time, id);
CREATE INDEX ix_detections_event_id ON detections (event_id);
CREATE INDEX ix_detections_track_id ON detections (track_id);
CREATE INDEX ix_snapshots_crop_sha256 ON snapshots (crop_sha256);
CREATE INDEX ix_snapshots_sha256 ON snapshots (sha256);
CREATE INDEX alarms_by_outcome ON alarms (outcome, started_at) WHERE outcome IS NOT NULL;
CREATE INDEX ix_alarms_area_id_last_seen_at ON alarms (area_id, last_seen_at);
CREATE INDEX ix_alarms_area_id_started_at ON alarms (area_id, started_at);
CREATE INDEX ix_alarms_camera_id_charted_quarter ON alarms (camera_id, charted_quarter);
CREATE INDEX ix_alarms_charted_quarter_response_seconds ON alarms (charted_quarter, response_seconds);
CREATE INDEX ix_alarms_clip_id ON alarms (clip_id);
CREATE INDEX ix_alarms_kind_started_at ON alarms (kind, started_at);
CREATE INDEX ix_alarms_last_seen_at_started_at ON alarms (last_seen_at, started_at);
CREATE INDEX ix_alarms_snapshot_id ON alarms (snapshot_id);
CREATE INDEX ix_alarms_started_at_id ON alarms (started_at, id);
CREATE INDEX merged_alarms ON alarms (merged_into_id) WHERE merged_into_id IS NOT NULL;
CREATE UNIQUE INDEX one_ongoing_drone_alarm_per_area ON alarms (area_id) WHERE ongoing = 1 AND kind = 'drone' AND suppressed_by IS NULL;
CREATE INDEX ongoing_alarms ON alarms (started_at) WHERE ongoing = 1;
CREATE INDEX suppressed_alarms ON alarms (started_at) WHERE suppressed_by IS NOT NULL;
CREATE INDEX waiting_alarms ON alarms (started_at) WHERE waiting = 1;
CREATE INDEX waiting_alarms_by_kind ON alarms (kind, escalated_at, announced_at) WHERE waiting = 1;
CREATE INDEX ix_alarm_cameras_camera_id_alarm_id ON alarm_cameras (camera_id, alarm_id);
CREATE INDEX ix_alarm_events_alarm_id_seen_at ON alarm_events (alarm_id, seen_at);
CREATE INDEX ix_alarm_events_event_id ON alarm_events (event_id);
CREATE INDEX ix_changes_alarm_id_what ON changes (alarm_id, what);
CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit_entries BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit_entries BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_no_replace BEFORE INSERT ON audit_entries WHEN EXISTS (SELECT 1 FROM audit_entries WHERE id = NEW.id) BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE INDEX ix_sign_ins_user_id ON sign_ins (user_id);
CREATE INDEX detections_by_kind ON detections (confirmed, label, time, id);
CREATE INDEX detections_by_camera_and_kind ON detections (camera_id, confirmed, label, time, id);
CREATE INDEX tracks_by_start ON tracks (started_at, id);
CREATE INDEX tracks_by_camera ON tracks (camera_id, started_at, id);
CREATE INDEX confirmed_tracks ON tracks (started_at, id) WHERE confirmed_at IS NOT NULL;
CREATE INDEX confirmed_tracks_by_camera ON tracks (camera_id, started_at, id) WHERE confirmed_at IS NOT NULL;
CREATE INDEX ix_deliveries_change_number ON deliveries (change_number);
CREATE INDEX ix_deliveries_destination_id_state_id ON deliveries (destination_id, state, id);
CREATE INDEX ix_placements_camera_id ON placements (camera_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('users',1);
INSERT INTO "sqlite_sequence" VALUES('sign_ins',1);
INSERT INTO "sqlite_sequence" VALUES('audit_entries',22);
INSERT INTO "sqlite_sequence" VALUES('destinations',5);
INSERT INTO "sqlite_sequence" VALUES('tracks',7);
INSERT INTO "sqlite_sequence" VALUES('detections',28);
INSERT INTO "sqlite_sequence" VALUES('snapshots',4);
INSERT INTO "sqlite_sequence" VALUES('alarms',4);
INSERT INTO "sqlite_sequence" VALUES('clips',1);
INSERT INTO "sqlite_sequence" VALUES('suppression_windows',2);
INSERT INTO "sqlite_sequence" VALUES('deliveries',16);
COMMIT;
