//! Arrays in the user's wgpu buffers, and what happens when the device or a buffer fails.

use accfuse::prelude::*;
use accfuse::{BabyBear4, ErrorKind};
use accfuse_tests::config::plain_device;
use accfuse_tests::{Line, Subject, assert_same, conform};
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::{Buffer, BufferUsages, Device, Queue};

conform! {
    a_wrapped_buffer_is_read_where_it_is, a_wrapped_buffer_is_never_written, a_shared_buffer_stays_the_users,
    unfit_buffers_are_refused, a_spoilt_buffer_fails_only_what_uses_it, host_copies_outlive_the_device,
    running_out_of_memory_loses_nothing, unreduced_elements_are_refused, only_zero_and_one_are_bools,
    a_later_write_breaks_nothing_else,
}

/// A subject on a device that the test has too.
struct Shared {
    t: Subject,
    device: Device,
    queue: Queue,
}

impl Shared {
    fn open(t: &Subject) -> Option<Self> {
        let (device, queue) = (t.is_gpu() && t.executes()).then(plain_device)?;
        Some(Self { t: t.with(|builder| builder.device(device.clone(), queue.clone())), device, queue })
    }

    fn buffer(&self, words: &[u32]) -> Buffer {
        let (contents, usage) = (
            bytemuck::cast_slice(words),
            BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
        );
        self.device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
    }

    /// The first words of a buffer, by wgpu alone.
    fn read(&self, buffer: &Buffer, len: usize) -> Vec<u32> {
        let (size, usage) = (4 * len as u64, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let copy = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        });
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 0, &copy, 0, size);
        self.queue.submit([encoder.finish()]);
        copy.map_async(wgpu::MapMode::Read, .., Result::unwrap);
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        bytemuck::cast_slice(&copy.get_mapped_range(..).unwrap()).to_vec()
    }
}

fn a_wrapped_buffer_is_read_where_it_is(t: &Subject) {
    let Some(gpu @ Shared { t, .. }) = &Shared::open(t) else { return };
    let program = t.compile(|x: Acc<u32>| &x + x.reverse() * 2);
    let buffer = gpu.buffer(&Vec::from_iter(0..5000));
    for len in [0, 1, 1023, 1025, 5000u32] {
        let x = Array::from_buffer(&t.backend, len as usize, buffer.clone()).unwrap();
        let expected = Vec::from_iter((0..len).map(|i| i + (len - 1 - i) * 2));
        assert_same(&program.call(&x).unwrap().to_vec().unwrap(), &expected);
        assert_eq!(x.buffer(&t.backend).unwrap(), buffer);
        assert_same(&x.to_vec().unwrap(), &Vec::from_iter(0..len));
    }
    assert_eq!(t.backend.stats().bytes_uploaded, 0);
}

fn a_wrapped_buffer_is_never_written(t: &Subject) {
    let Some(gpu @ Shared { t, .. }) = &Shared::open(t) else { return };
    let (program, words) = (t.compile(|x: Acc<Goldilocks>| x.fft()), [5, 0, 0, 0, 0, 0, 0, 0]);
    let wrapped = gpu.buffer(&words);
    let own = Array::from_iter([5, 0, 0, 0].map(Goldilocks::new));
    let shared = own.buffer(&t.backend).unwrap();
    for (given_up, buffer) in
        [(Array::from_buffer(&t.backend, 4, wrapped.clone()).unwrap(), wrapped), (own, shared)]
    {
        assert_eq!(program.call(given_up).unwrap().to_vec().unwrap(), [Goldilocks::new(5); 4]);
        assert_eq!(gpu.read(&buffer, 8), words);
    }
}

fn a_shared_buffer_stays_the_users(t: &Subject) {
    let Some(gpu @ Shared { t, .. }) = &Shared::open(t) else { return };
    let program = t.compile(|start: Scalar<u32>| sequence::<u32>(300) + start);
    let buffers =
        [0, 1000, 2000].map(|start| (start, program.call(start).unwrap().buffer(&t.backend).unwrap()));
    program.call(7).unwrap().wait().unwrap();
    for (start, buffer) in buffers {
        assert_same(&gpu.read(&buffer, 300), &Vec::from_iter(start..start + 300));
    }
    assert_eq!(t.backend.stats().bytes_downloaded, 0);
}

fn unfit_buffers_are_refused(t: &Subject) {
    let Some(gpu @ Shared { t, .. }) = &Shared::open(t) else { return };
    let refused = |error: accfuse::Error, kind, phrase| {
        assert!(error.kind() == kind && error.to_string().contains(phrase), "{error}");
    };
    let wrap = |backend, len: usize, buffer| Array::<u32>::from_buffer(backend, len, buffer).unwrap_err();
    refused(wrap(&t.backend, 5, gpu.buffer(&[0; 5])), ErrorKind::ShapeMismatch, "32 bytes");
    refused(wrap(&t.backend, 1 << 62, gpu.buffer(&[0; 4])), ErrorKind::InvalidSize, "");
    let uniform = BufferInitDescriptor { label: None, contents: &[0; 16], usage: BufferUsages::UNIFORM };
    refused(wrap(&t.backend, 4, gpu.device.create_buffer_init(&uniform)), ErrorKind::Unsupported, "STORAGE");
    let interpreter = Backend::interpreter();
    refused(wrap(&interpreter, 4, gpu.buffer(&[0; 4])), ErrorKind::Unsupported, "interpreter");
    let small = t.with(|builder| builder.binding_limit(1024)).backend;
    refused(Array::from(vec![0u32; 257]).buffer(&small).unwrap_err(), ErrorKind::Unsupported, "at most 256");
}

fn unreduced_elements_are_refused(t: &Subject) {
    let Some(gpu @ Shared { t, .. }) = &Shared::open(t) else { return };
    let (line, mut words) = (Line::default(), vec![BabyBear::MODULUS - 1; 2400]);
    (words[2003], words[2399]) = (BabyBear::MODULUS, u32::MAX);
    let buffer = gpu.buffer(&words);
    let error = line.mark(Array::<BabyBear>::from_buffer(&t.backend, 2400, buffer.clone())).unwrap_err();
    line.expect(&error, ErrorKind::OutOfRange, &["element 2003 ", "below the modulus"]);
    let error = line.mark(Array::<BabyBear4, _>::from_buffer(&t.backend, (2, 300), buffer.clone()));
    line.expect(&error.unwrap_err(), ErrorKind::OutOfRange, &["element 500 "]);
    let error = line.mark(Array::<Stark252>::from_buffer(&t.backend, 1, buffer.clone())).unwrap_err();
    line.expect(&error, ErrorKind::OutOfRange, &["element 0 "]);
    let error = line.mark(Array::<Goldilocks>::from_buffer(&t.backend, 2, gpu.buffer(&[0, !0, 1, !0])));
    line.expect(&error.unwrap_err(), ErrorKind::OutOfRange, &["element 1 "]);
    // What lies past the array does not count.
    for len in [0, 2003] {
        let array = Array::<BabyBear>::from_buffer(&t.backend, len, buffer.clone()).unwrap();
        assert_eq!(array.buffer(&t.backend).unwrap(), buffer);
        assert_same(bytemuck::cast_slice(array.as_slice().unwrap()), &words[..len]);
    }
}

fn only_zero_and_one_are_bools(t: &Subject) {
    let Some(gpu @ Shared { t, .. }) = &Shared::open(t) else { return };
    let (line, buffer) = (Line::default(), gpu.buffer(&[0x0100_0001, 0x0200, 0, 0]));
    let error = line.mark(Array::<bool>::from_buffer(&t.backend, 6, buffer.clone())).unwrap_err();
    line.expect(&error, ErrorKind::OutOfRange, &["element 5 ", "0 or 1"]);
    let flags = Array::<bool>::from_buffer(&t.backend, 5, buffer.clone()).unwrap();
    gpu.queue.write_buffer(&buffer, 0, &[7; 16]);
    gpu.queue.submit([]);
    assert_eq!(flags.to_vec().unwrap(), [true, false, false, true, false]);
}

fn a_later_write_breaks_nothing_else(t: &Subject) {
    let Some(gpu @ Shared { t, .. }) = &Shared::open(t) else { return };
    let buffer = gpu.buffer(&[0; 4]);
    let mut spoilt = Array::<Goldilocks>::from_buffer(&t.backend, 2, buffer.clone()).unwrap();
    gpu.queue.write_buffer(&buffer, 0, &[0xff; 16]);
    gpu.queue.submit([]);
    assert_eq!(bytemuck::cast_slice::<_, u64>(&spoilt.to_vec().unwrap()), [u64::MAX; 2]);
    spoilt.as_mut_slice().unwrap()[0] = Goldilocks::ONE;
    let captured = constant(spoilt.as_slice().unwrap()[1]);
    t.check(spoilt.acc().map(|x| x.eq(captured)), [false, true]);
    let table = sequence::<u32>(4);
    let read = t.attempt(spoilt.acc().map(|x| table.at(x.cast::<usize>()))).unwrap();
    assert_eq!(read.unwrap_err().kind(), ErrorKind::OutOfBounds);
}

fn a_spoilt_buffer_fails_only_what_uses_it(t: &Subject) {
    let (Some(gpu @ Shared { t, .. }), Some(other)) = (&Shared::open(t), Shared::open(t)) else { return };
    let program = t.compile(|(x, y): (Acc<u32>, Acc<u32>)| (y + 1).compute() + x);
    let wrap = |buffer: &Buffer| Array::from_buffer(&t.backend, 4, buffer.clone()).unwrap();
    let (sound, destroyed) = (wrap(&gpu.buffer(&[1; 4])), gpu.buffer(&[2; 4]));
    let (spoilt, warm) = (wrap(&destroyed), Array::from(vec![0; 4]));
    (0..4).for_each(|_| program.call((&spoilt, &warm)).unwrap().wait().unwrap());
    destroyed.destroy();
    for bad in [spoilt, wrap(&other.buffer(&[3; 4]))] {
        // Its upload is in the batch that fails.
        let y = Array::from(vec![10, 20, 30, 40]);
        assert_eq!(program.call((&bad, &y)).and_then(|z| z.to_vec()).unwrap_err().kind(), ErrorKind::Device);
        assert_eq!(bad.to_vec().unwrap_err().kind(), ErrorKind::Device);
        assert_eq!(program.call((&sound, &y)).unwrap().to_vec().unwrap(), [12, 22, 32, 42]);
    }
}

fn host_copies_outlive_the_device(t: &Subject) {
    let Some(Shared { t, device, .. }) = &Shared::open(t) else { return };
    let (program, uploaded) = (t.compile(|x: Acc<u32>| x + 1), Array::from(vec![1, 2]));
    let [read, unread] = [(); 2].map(|()| program.call(&uploaded).unwrap());
    read.as_slice().unwrap();
    device.destroy();
    assert_eq!(program.call(&uploaded).and_then(|y| y.to_vec()).unwrap_err().kind(), ErrorKind::Device);
    assert_eq!(pollster::block_on(unread.to_vec_async()).unwrap_err().kind(), ErrorKind::Device);
    assert_eq!((uploaded.to_vec().unwrap(), read.to_vec().unwrap()), (vec![1, 2], vec![2, 3]));
    assert_eq!(Backend::interpreter().run(read.acc() * 2).unwrap().to_vec().unwrap(), [4, 6]);
}

fn running_out_of_memory_loses_nothing(t: &Subject) {
    let t = t.with(|builder| builder.memory_budget(1 << 16));
    let program = t.compile(|(x, copies): (Acc<u32>, Scalar<usize>)| (x + 1).compute().replicate(0, copies));
    if t.executes() {
        let x = Array::from(vec![1, 2]);
        let earlier = program.call((&x, 1)).unwrap();
        assert_eq!(program.call((&x, 1 << 14)).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!(program.call((&x, 2)).unwrap().to_vec().unwrap(), [2, 3, 2, 3]);
        assert_eq!(earlier.to_vec().unwrap(), [2, 3]);
    }
}
