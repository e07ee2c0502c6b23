"""Live video frames, and a viewer that speaks the protocol of a camera's page."""

import av

from shared.video import BatchAssembler, VideoFrame


def make_video_frame(sequence=0, *, data=b"frame", **fields):
    default_fields = {"camera": "Gate", "codec": "h264", "is_keyframe": False, "is_encoded": False}
    times = dict.fromkeys(("time", "captured_at", "sent_at"), 0)
    return VideoFrame(
        sequence=sequence, width=64, height=48, size=len(data), data=data, **default_fields | times | fields
    )


def decode_video_frames(video_frames):
    """Return the grey images of `video_frames`, with a new decoder at each change of encoder."""
    images, decoder, source = [], None, None
    for frame in video_frames:
        if (frame.codec, frame.is_encoded) != source:
            assert frame.is_keyframe
            images += decoder.decode(None) if decoder else []
            decoder, source = av.CodecContext.create(frame.codec, "r"), (frame.codec, frame.is_encoded)
        images += decoder.decode(av.Packet(frame.data))
    return [image.to_ndarray(format="gray") for image in images + decoder.decode(None)]


def receive_video_frames(socket):
    """Yield the frames from `socket`, a connection of `websockets`, and acknowledge each fragment."""
    assembler = BatchAssembler()
    while True:
        fragment = socket.recv(60)
        assert isinstance(fragment, bytes), fragment
        socket.send("")
        if batch := assembler.add_fragment(fragment):
            yield from batch.frames
